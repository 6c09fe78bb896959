"""The pretrained first expert: how `pull` makes it."""
