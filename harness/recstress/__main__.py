from recstress.cli.main import main

raise SystemExit(main())
