"""The steps of whole jobs, with no Beam in them. They run on this machine, or inside the transforms."""
