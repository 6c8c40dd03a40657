import sys

from xelungseg.cli.main import main

sys.exit(main())
