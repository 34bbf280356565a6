import sys

from snaffle.overview import HELP


def main() -> None:
    if sys.argv[1:] == ["--help"]:
        print(HELP)
    else:
        from snaffle import cli

        cli.main(prog_name="snaffle")


if __name__ == "__main__":
    main()
