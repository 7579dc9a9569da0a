"""Hash tables of counted byte strings and of pairs, and the samples drawn from them."""
