import sys

from experiments.design import main

if __name__ == "__main__":
    sys.exit(main())
