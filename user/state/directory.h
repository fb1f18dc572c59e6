/* The files of a state directory. Whoever creates or moves them holds an flock() on the directory. */
#pragma once

/* Creates it and its parents where they are missing. Gives its absolute path, with no symbolic link. */
int directory_make(const char *path, char **resolved);
/* Creates an empty database of mode 0600, unless there is one. SQLite gives its other files that mode. */
int directory_add_database(const char *path);
/* Renames a database and its write-ahead log to unused names, and gives the database's new name. */
int directory_set_aside(const char *path, char **renamed);
