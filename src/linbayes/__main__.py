"""`python -m linbayes`."""

from linbayes.cli import main

raise SystemExit(main())
