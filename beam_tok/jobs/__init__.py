"""The steps of whole jobs, with no Beam in them. They run in this process's threads, or inside the transforms."""
