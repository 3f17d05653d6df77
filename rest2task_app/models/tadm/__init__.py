"""TADM-CGAN: features of each location's own series, one regression a location, and a refiner."""
