---
render_dir: ""
