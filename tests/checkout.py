import shutil
import subprocess
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def copy_to(folder):
    """What a clone would hold if all were committed. Returns the names."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=PROJECT, text=True).split("\0")[:-1]
    names = [name for name in names if (PROJECT / name).exists()]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, folder / name, follow_symlinks=False)
    return names
