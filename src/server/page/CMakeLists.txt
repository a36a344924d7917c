attn_run_embed_page(attn_run_server playground_page ../../report/viewer/viewer.css ../../report/viewer/dom.js)
