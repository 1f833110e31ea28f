"""What to survey and where: the mission file, the field, its grid and its airspace."""
