"""Decides how a product runs: its tile, schedule and routes. Nothing here touches a device."""
