// Package sqlite keeps a database file usable: private, shared by processes, versioned, and opened again
// after it was damaged, deleted or out of reach.
package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// Recheck is how long a DB goes on trusting that its files are in place, or that they cannot be opened.
const Recheck = 100 * time.Millisecond

// ErrNewer says that a later version of the program wrote the file.
var ErrNewer = errors.New("it was written by a newer ccproxy and is left untouched: upgrade, or use another state directory")

// suffixes gives the names of a database's files.
var suffixes = [...]string{"", "-wal", "-shm"}

// A Format describes one kind of database.
type Format struct {
	// Version is stored in the file. A file with a higher one is never written to.
	Version int
	// Schema creates the tables in an empty file.
	Schema string
	// Rescue copies what it can from a damaged database into its successor.
	Rescue func(from, to *Conn)
}

// A DB is one connection to a file, opened when it is needed. It is safe for concurrent use.
type DB struct {
	path   string
	format Format
	warn   func(string)

	mu      sync.Mutex
	conn    *Conn
	files   [len(suffixes)]fs.FileInfo
	lost    *Conn // to a database that is no longer at path, until its successor is open
	err     error // why conn is nil
	checked time.Time
	closed  bool
}

// New returns the database at path. It touches no file. warn hears of each file that is set aside.
func New(path string, format Format, warn func(string)) *DB {
	return &DB{path: path, format: format, warn: warn}
}

// Use calls f with the connection, which no one else has meanwhile. If f meets damage, the file is set
// aside, and the next Use gets a new one.
func (d *DB) Use(f func(*Conn) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed && time.Since(d.checked) >= Recheck {
		d.check()
	}
	err := d.err
	if err == nil {
		if err = f(d.conn); damaged(err) {
			d.abandon()
			d.reopen(true)
		}
	}
	if code(err) == codes.SQLITE_IOERR {
		return fmt.Errorf("%s: %w; the disk may be full or failing", d.path, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", d.path, err)
	}
	return nil
}

// Close ends all use.
func (d *DB) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := errors.Join(d.conn.close(), d.lost.close())
	d.conn, d.lost, d.err, d.closed = nil, nil, fs.ErrClosed, true
	return err
}

// code returns SQLite's primary result code, or 0 for any other error.
func code(err error) int {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func damaged(err error) bool {
	return errors.Is(err, errGarbled) || code(err) == codes.SQLITE_CORRUPT || code(err) == codes.SQLITE_NOTADB
}

// check opens the database, unless the connection is still to the files at path and in a known format.
func (d *DB) check() {
	if d.conn != nil {
		if !d.inPlace(0) {
			d.abandon()
		} else if _, err := d.version(d.conn); err != nil || !d.inPlace(1) || !d.inPlace(2) {
			_ = d.conn.close() // opening it again reports what is wrong
			d.conn = nil
		}
	}
	if d.conn == nil {
		d.reopen(false)
	}
	d.checked = time.Now()
}

func (d *DB) inPlace(file int) bool {
	now, err := os.Stat(d.path + suffixes[file])
	return err == nil && os.SameFile(now, d.files[file])
}

// abandon gives up the connection, except as a source for Rescue.
func (d *DB) abandon() {
	_ = d.lost.close()
	d.conn, d.lost = nil, d.conn
}

// reopen sets conn or err. If wasDamaged, the file that conn was to is set aside first.
func (d *DB) reopen(wasDamaged bool) {
	d.err = d.locked(func() (err error) {
		// Another process may have replaced the damaged file already.
		if !wasDamaged || !d.inPlace(0) {
			if d.conn, err = d.open(); !damaged(err) {
				return err
			}
		}
		if err := d.setAside(); err != nil {
			return err
		}
		d.conn, err = d.open()
		return err
	})
	if d.lost != nil && (d.err == nil || d.inPlace(0)) {
		if d.err == nil && wasDamaged {
			d.format.Rescue(d.lost, d.conn)
		}
		// After a failure this lets go of the file, which Windows requires before it can be renamed.
		_ = d.lost.close()
		d.lost = nil
	}
}

// locked runs f while no other process creates or moves the files. An empty database is a lock that
// works on every platform and ends with its process.
func (d *DB) locked(f func() error) error {
	if err := os.MkdirAll(filepath.Dir(d.path), 0o700); err != nil {
		return err
	}
	name := d.path + ".lock"
	if info, err := os.Stat(name); err == nil && info.Size() > 0 {
		_ = os.Truncate(name, 0) // or else connect reports it
	}
	if _, err := create(name); err != nil {
		return err
	}
	lock, err := connect(name)
	if err != nil {
		return err
	}
	defer lock.close() //nolint:errcheck // nothing was written
	if err := lock.script("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE"); err != nil {
		return err
	}
	return f()
}

// create makes an empty private file, whose mode SQLite then gives to the files beside it. It never opens
// one that exists, since closing that would release this process's locks on it.
func create(path string) (created bool, err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, f.Close()
}

func (d *DB) open() (*Conn, error) {
	created, err := create(d.path)
	if err != nil {
		return nil, err
	}
	if created {
		// The log of a deleted database would damage the new one.
		for _, suffix := range suffixes[1:] {
			_ = os.Remove(d.path + suffix)
		}
	}
	c, err := connect(d.path)
	if err != nil {
		return nil, err
	}
	if err := d.prepare(c); err != nil {
		_ = c.close()
		return nil, err
	}
	for i, suffix := range suffixes {
		d.files[i], _ = os.Stat(d.path + suffix)
	}
	return c, nil
}

func (d *DB) version(c *Conn) (version int, err error) {
	if err = c.Row("PRAGMA user_version", nil, &version); err == nil && version > d.format.Version {
		err = fmt.Errorf("format %d, where %d is known: %w", version, d.format.Version, ErrNewer)
	}
	return version, err
}

func (d *DB) prepare(c *Conn) error {
	version, err := d.version(c)
	if err != nil {
		return err
	}
	// A commit then survives the death of the process without a sync. Checkpoints do sync, so they are rare.
	// The operating system caches the file too, so SQLite needs little.
	script := `PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA temp_store=MEMORY;
		PRAGMA wal_autocheckpoint=4000; PRAGMA journal_size_limit=33554432; PRAGMA cache_size=-512;`
	if version == 0 {
		script += fmt.Sprintf("BEGIN IMMEDIATE; %s; PRAGMA user_version=%d; COMMIT;", d.format.Schema, d.format.Version)
	}
	return c.script(script)
}

func (d *DB) setAside() error {
	aside := d.path + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000000")
	for _, suffix := range suffixes {
		if err := os.Rename(d.path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("it is damaged and cannot be set aside: %w", err)
		}
	}
	d.warn(fmt.Sprintf("%s was damaged: it is kept as %s, and a new one takes its place", d.path, aside))
	return nil
}
