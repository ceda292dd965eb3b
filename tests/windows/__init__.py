"""What only Windows can show, and the means to run it under Wine."""
