"""The backbones. Export reads their layers, so each is described only here."""
