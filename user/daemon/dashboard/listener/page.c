#include "daemon/dashboard/listener/page.h"

#include "base/text.h"

#define SCRIPT "text/javascript; charset=utf-8"

#define FILES(X) \
    X(index, "index.html", "text/html; charset=utf-8") \
    X(style, "style.css", "text/css; charset=utf-8") \
    X(icon, "icon.svg", "image/svg+xml") \
    X(main, "main.js", SCRIPT) \
    X(api, "api.js", SCRIPT) \
    X(dom, "dom.js", SCRIPT) \
    X(format, "format.js", SCRIPT) \
    X(parts, "parts.js", SCRIPT) \
    X(clicks, "clicks.js", SCRIPT) \
    X(actions, "actions.js", SCRIPT) \
    X(limits, "limits.js", SCRIPT) \
    X(tree, "tree.js", SCRIPT) \
    X(approvals, "approvals.js", SCRIPT) \
    X(overview, "overview.js", SCRIPT) \
    X(call, "call.js", SCRIPT) \
    X(chart, "chart.js", SCRIPT) \
    X(history, "history.js", SCRIPT) \
    X(report, "report.js", SCRIPT) \
    X(tools, "tools.js", SCRIPT) \
    X(sandboxes, "sandboxes.js", SCRIPT)

#define EMBED(symbol, name, type) \
    __asm__(".pushsection .rodata\n" \
            ".globl page_" #symbol "_start, page_" #symbol "_end\n" \
            "page_" #symbol "_start:\n" \
            ".incbin \"user/daemon/dashboard/page/" name "\"\n" \
            "page_" #symbol "_end:\n" \
            ".popsection\n"); \
    extern const char page_##symbol##_start[], page_##symbol##_end[];
#define ROW(symbol, name, type) {"/" name, type, page_##symbol##_start, page_##symbol##_end},

FILES(EMBED)

static const struct page_file files[] = {FILES(ROW)};

const struct page_file *page_find(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (text_equal(text_equal(path, "/") ? "/index.html" : path, files[i].path))
            return &files[i];
    }
    return NULL;
}
