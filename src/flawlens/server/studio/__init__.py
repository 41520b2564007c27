"""Label, preview, train and review in a browser. `app.py` puts the parts together; the page is in static/."""
