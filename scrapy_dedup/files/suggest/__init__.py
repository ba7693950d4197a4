"""From two feeds of one site to the settings that tell its items apart."""
