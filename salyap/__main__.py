import sys

from salyap.cli import main

sys.exit(main())
