import sys

from experiments.speed import main

if __name__ == "__main__":
    sys.exit(main())
