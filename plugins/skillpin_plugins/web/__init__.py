"""The web view of `serve --http`. Start at `view.WebView`; the page itself is in `static/`, from `app.js`."""
