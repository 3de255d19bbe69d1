import sys

from ogre_mpi.cli.main import main

sys.exit(main())
