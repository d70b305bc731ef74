package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
)

// A Conn runs statements, and prepares each only once. Queries must be constants, or few.
//
// It takes no context: watching one costs a goroutine for each statement, and the only wait, for another
// process's lock, has a limit of its own.
type Conn struct {
	db       *sql.DB
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

func connect(path string) (*Conn, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&_pragma=busy_timeout(5000)"}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Conn{db, conn, map[string]*sql.Stmt{}}, nil
}

func (c *Conn) close() error {
	if c == nil {
		return nil
	}
	for _, s := range c.prepared {
		_ = s.Close()
	}
	return errors.Join(c.conn.Close(), c.db.Close())
}

func (c *Conn) script(statements string) error {
	_, err := c.conn.ExecContext(context.Background(), statements)
	return err
}

func (c *Conn) statement(query string) (s *sql.Stmt, err error) {
	if s = c.prepared[query]; s == nil {
		if s, err = c.conn.PrepareContext(context.Background(), query); err == nil {
			c.prepared[query] = s
		}
	}
	return s, err
}

// Exec runs a statement that returns no rows.
func (c *Conn) Exec(query string, args ...any) error {
	s, err := c.statement(query)
	if err == nil {
		_, err = s.ExecContext(context.Background(), args...)
	}
	return err
}

// Each scans each row of a query into dest, and then calls f.
func (c *Conn) Each(query string, args []any, f func() error, dest ...any) error {
	s, err := c.statement(query)
	if err != nil {
		return err
	}
	rows, err := s.QueryContext(context.Background(), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := f(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Row scans the one row of a query into dest. Without a row, dest stays as it is.
func (c *Conn) Row(query string, args []any, dest ...any) error {
	return c.Each(query, args, func() error { return nil }, dest...)
}

// Read runs f on one snapshot of the database.
func (c *Conn) Read(f func() error) error { return c.transaction("BEGIN", f) }

// Write runs f as one change, which is undone if f fails.
func (c *Conn) Write(f func() error) error { return c.transaction("BEGIN IMMEDIATE", f) }

func (c *Conn) transaction(begin string, f func() error) error {
	err := c.Exec(begin)
	if err != nil {
		return err
	}
	if err = f(); err == nil {
		err = c.Exec("COMMIT")
	}
	if err != nil {
		_ = c.Exec("ROLLBACK") // after some errors SQLite has rolled back already
	}
	return err
}

// JSON returns a destination that decodes a column into v. A value that does not decode counts as damage.
func JSON(v any) sql.Scanner { return jsonColumn{v} }

type jsonColumn struct{ into any }

var errGarbled = errors.New("a stored value is damaged")

// Scan implements sql.Scanner.
func (j jsonColumn) Scan(value any) error {
	data, _ := value.([]byte)
	if err := json.Unmarshal(data, j.into); err != nil {
		return fmt.Errorf("%w: %w", errGarbled, err)
	}
	return nil
}
