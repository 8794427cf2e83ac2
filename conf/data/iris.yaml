# Fisher's irises: 150 flowers, four measurements, three species, sorted by species.
name: iris
