"""Local git repositories, for what installs or syncs from one."""

import shutil
import subprocess

from lab import paths


def commit_all(folder):
    """Commits what is in the folder, and returns the repository's URL."""
    identity = ["-c", "user.name=Lab", "-c", "user.email=lab@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "Add files"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder.as_uri()


def repository_of_checkout(folder):
    """This checkout as it is now, with the changes that are not committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=paths.CHECKOUT, text=True).split("\0"):
        if (paths.CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(paths.CHECKOUT / name, folder / name)
    return commit_all(folder)
