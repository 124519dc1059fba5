"""The key under which a replayed step lists its states as the rules saw them."""

JUDGED = "judged"
