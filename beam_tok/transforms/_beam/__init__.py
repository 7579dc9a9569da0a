"""The Beam plumbing behind the public transforms."""
