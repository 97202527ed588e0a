"""``python -m linkmine`` is the ``linkmine`` command."""

from linkmine.cli.app import main

if __name__ == "__main__":
    main()
