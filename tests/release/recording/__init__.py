"""Records what the release accepts, stores and names. Its own interpreter runs these modules."""
