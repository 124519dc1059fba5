"""`python -m masa_like`, for where the `masa-like` script is not on the path."""

from masa_like.cli import main

if __name__ == "__main__":
    main()
