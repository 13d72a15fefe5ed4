"""The mass of any region, however rare, by adaptive splitting."""
