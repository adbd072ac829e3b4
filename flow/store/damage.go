package store

import (
	"errors"
	"fmt"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// explainDamage adds the mend to SQLite's word that its file is spoiled.
func explainDamage(err error) error {
	if e, ok := errors.AsType[*driver.Error](err); ok && (e.Code()&0xff == codes.SQLITE_CORRUPT || e.Code()&0xff == codes.SQLITE_NOTADB) {
		return fmt.Errorf("%s is damaged: %w. Keep a copy of the whole data folder, and restore a backup", sqliteFile, err)
	}
	return err
}
