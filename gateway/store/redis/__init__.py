"""The store for several machines. store.lua has its layout."""
