import sys

from dtd_yolo.cli.main import main

sys.exit(main())
