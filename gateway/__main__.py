"""Where the `roost` program starts, before anything is imported."""

import atexit
import gc


def main() -> None:
    gc.set_threshold(10_000)  # imports and turns make many objects, and few cycles
    atexit.register(gc.freeze)  # or Python takes every class apart just before the process ends

    from gateway import cli

    cli.main()


if __name__ == "__main__":
    main()
