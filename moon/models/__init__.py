"""MOON's networks and losses. H is the horizontal branch and O the oriented one."""
