/*
 * Keeps the code of each feature together, apart from the code that every call runs.
 *
 * Linux maps a binary's pages in large groups. In the linker's own order, nearly every group holds some function that a
 * call needs, so most of the code is resident. With this script, a feature that a server does not use takes less
 * memory.
 *
 * Each function has a section that is named after its symbol. One that no pattern matches stays in `.text`.
 */
SECTIONS {
    .text.features : {
        /* The command line, and what a server runs only as it starts. */
        *(.text.*clap_* .text.*guichet*commands* .text.*guichet..cli* .text.*indicatif*)
        *(.text.*toml* .text.*jsonc_parser* .text.*schemars*)
        /* The system's keyring. */
        *(.text.*zbus* .text.*zvariant* .text.*secret_service* .text.*keyring*)
        /* PDF files. */
        *(.text.*hayro* .text.*read_fonts* .text.*skrifa*)
        *(.text.*moxcms* .text.*pxfm* .text.*zune_* .text.*fearless_simd*)
        /* Other documents, and archives. */
        *(.text.*calamine* .text.*roxmltree* .text.*quick_xml* .text.*zopfli* .text.*zlib_rs* .text.*brotli*)
        /* PostgreSQL. */
        *(.text.*sqlx_postgres* .text.*sqlx_core*)
        /* S3, whose client brings HTTP/2. */
        *(.text.*object_store*aws* .text.*object_store*client* .text.*reqwest* .text._ZN2h2* .text.*h2..*)
        /* Pages that are read without a browser. */
        *(.text.*guichet_html* .text.*html5ever* .text.*htmd* .text.*cssparser*)
        /* Scripts. QuickJS is C, so it is matched by its archive's name. */
        *rquickjs_sys*:*(.text.*)
        *(.text.*guichet_script*)
        /* The sandbox. */
        *(.text.*guichet_sandbox* .text.*guichet_local* .text.*guichet_exec*)
        /* Upstreams, and TLS. */
        *(.text.*guichet_upstream* .text.*hyper_util*legacy*)
        *(.text.*rustls* .text.*webpki*)
        /* The public suffix list's functions, of which a host needs only those for its top-level domain. */
        *(.text.*psl*lookup_*)
        /* The console. */
        *(.text.*guichet_admin* .text.*guichet_console*)
    }
} INSERT AFTER .text;
