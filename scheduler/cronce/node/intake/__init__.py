"""All that claims work. Each part sets places aside first, and hands what it wins to the runner."""
