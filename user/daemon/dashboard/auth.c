#include "daemon/dashboard/auth.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

enum {
    SECRET_DIGITS = 32,
};

void passes_init(struct passes *passes)
{
    TAILQ_INIT(&passes->list);
}

static void pass_free(struct passes *passes, struct pass *pass)
{
    TAILQ_REMOVE(&passes->list, pass, link);
    free(pass);
}

void passes_release(struct passes *passes)
{
    TAILQ_FOREACH_SAFE(pass, &passes->list, link)
        pass_free(passes, pass);
}

static int draw(struct token *token)
{
    *token = (struct token){0};
    if (getrandom(token->bytes, SECRET_DIGITS, GRND_NONBLOCK) < 0)
        return -errno;
    for (size_t i = 0; i < SECRET_DIGITS; i++)
        token->bytes[i] = (unsigned char)"0123456789abcdef"[token->bytes[i] % 16];
    return 0;
}

static bool make_room(struct passes *passes, uid_t uid, int64_t now)
{
    struct pass *oldest = NULL;
    size_t own = 0;
    size_t all = 0;

    TAILQ_FOREACH_SAFE(pass, &passes->list, link) {
        if (now - pass->issued >= PASSES_TOKEN_LIFE) {
            pass_free(passes, pass);
            continue;
        }
        all++;
        if (pass->uid == uid && own++ == 0)
            oldest = pass;
    }
    if (own < PASSES_PER_USER)
        return all < PASSES_MAX || uid == 0;
    pass_free(passes, oldest);
    return true;
}

int passes_issue(struct passes *passes, uid_t uid, bool is_approver, int64_t now, const struct pass **issued,
                 struct error *error)
{
    struct pass pass = {.uid = uid, .is_approver = is_approver, .issued = now};
    int r = draw(&pass.ticket) ?: draw(&pass.token);

    if (r < 0)
        return error_set(error, r, "cannot make a token: %s", strerror(-r));
    if (!make_room(passes, uid, now))
        return error_set(error, -EBUSY, "the dashboard has %d tokens out, which is the most", PASSES_MAX);

    struct pass *kept = memcpy(memory_new(1, sizeof(pass)), &pass, sizeof(pass));

    TAILQ_INSERT_TAIL(&passes->list, kept, link);
    *issued = kept;
    return 0;
}

const struct pass *passes_redeem(struct passes *passes, const struct token *ticket, int64_t now)
{
    struct pass *pass;

    TAILQ_FOREACH(pass, &passes->list, link) {
        if (token_equal(&pass->ticket, ticket) && !pass->redeemed &&
            now - pass->issued < PASSES_TICKET_LIFE) {
            pass->redeemed = true;
            break;
        }
    }
    return pass;
}

const struct pass *passes_find(const struct passes *passes, const struct token *token, int64_t now)
{
    const struct pass *pass;

    TAILQ_FOREACH(pass, &passes->list, link) {
        if (token_equal(&pass->token, token) && now - pass->issued < PASSES_TOKEN_LIFE)
            break;
    }
    return pass;
}
