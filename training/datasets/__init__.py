"""From a folder of labelled images, in any common format, to checked samples. Start at `load.load`."""
