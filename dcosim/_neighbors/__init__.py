"""Each row's nearest rows by inner product, found exactly or among candidates, out of core."""
