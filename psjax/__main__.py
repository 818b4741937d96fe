"""`python -m psjax` is the `psjax` command."""

import sys

from psjax.cli import main

sys.exit(main())
