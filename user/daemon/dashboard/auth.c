#include "daemon/dashboard/auth.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

enum {
    SECRET_DIGITS = 32,
};

void auth_init(struct auth *auth)
{
    TAILQ_INIT(&auth->list);
}

static void login_free(struct auth *auth, struct login *login)
{
    TAILQ_REMOVE(&auth->list, login, link);
    free(login);
}

void auth_release(struct auth *auth)
{
    TAILQ_FOREACH_SAFE(login, &auth->list, link)
        login_free(auth, login);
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

static bool make_room(struct auth *auth, uid_t uid, int64_t now)
{
    struct login *oldest = NULL;
    size_t own = 0;
    size_t all = 0;

    TAILQ_FOREACH_SAFE(login, &auth->list, link) {
        if (now - login->issued >= AUTH_TOKEN_LIFE_MS) {
            login_free(auth, login);
            continue;
        }
        all++;
        if (login->rights.uid == uid && own++ == 0)
            oldest = login;
    }
    if (own < AUTH_LOGINS_PER_USER)
        return all < AUTH_MAX_LOGINS || uid == 0;
    login_free(auth, oldest);
    return true;
}

int auth_issue(struct auth *auth, struct rights rights, int64_t now, const struct login **issued,
               struct error *error)
{
    struct login login = {.rights = rights, .issued = now};
    int r = draw(&login.ticket) ?: draw(&login.token);

    if (r < 0)
        return error_set(error, r, "cannot make a token: %s", strerror(-r));
    if (!make_room(auth, rights.uid, now))
        return error_set(error, -EBUSY, "the dashboard has %d tokens out, which is the most",
                         AUTH_MAX_LOGINS);

    struct login *kept = memcpy(memory_new(1, sizeof(login)), &login, sizeof(login));

    TAILQ_INSERT_TAIL(&auth->list, kept, link);
    *issued = kept;
    return 0;
}

const struct login *auth_redeem(struct auth *auth, const struct token *ticket, int64_t now)
{
    struct login *login;

    TAILQ_FOREACH(login, &auth->list, link) {
        if (token_equal(&login->ticket, ticket) && !login->redeemed &&
            now - login->issued < AUTH_TICKET_LIFE_MS) {
            login->redeemed = true;
            break;
        }
    }
    return login;
}

const struct login *auth_find(const struct auth *auth, const struct token *token, int64_t now)
{
    const struct login *login;

    TAILQ_FOREACH(login, &auth->list, link) {
        if (token_equal(&login->token, token) && now - login->issued < AUTH_TOKEN_LIFE_MS)
            break;
    }
    return login;
}
