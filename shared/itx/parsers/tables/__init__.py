"""From a grid of cells, as a person laid it out, to named columns of typed values. Pure."""
