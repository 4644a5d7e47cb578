"""The place for skills in the package layout. Roost bundles none."""
