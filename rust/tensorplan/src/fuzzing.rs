//! The checks that the fuzz targets run.
