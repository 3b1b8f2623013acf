"""`python -m USRegQALib` is the `usregqa` command."""

from USRegQALib.cli import process

if __name__ == "__main__":
    process()
