"""Everything that crosses ranks. The only importer of mpi4py."""
