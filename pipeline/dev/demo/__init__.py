"""`fanline demo`: the whole product on throwaway services, measured and then checked against SQL."""
