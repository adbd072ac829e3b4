package console

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/store"
)

// stateUser holds an account, under its username in place of a connector.
const stateUser = "waybill.user"

// An account is what the store remembers of a user, also of one who has been removed.
type account struct {
	// Password is a digest of the user's password hash, or "" after a removal.
	Password string `cbor:"1,keyasint,omitempty"`
	// Term is part of each session's proof. It is drawn anew when Password changes, so the flow file cannot bring
	// back a session by going back to what it was.
	Term string `cbor:"2,keyasint,omitempty"`
}

// NoteUsers ends for good the sessions of those whom the flow file in force has removed or given another password.
func NoteUsers(ctx context.Context, svc *service.Service) error {
	s, st := sessions{engine: svc.Engine}, svc.Engine.Store()
	stored, err := st.GetAll(ctx, stateUser)
	if err != nil {
		return err
	}
	passwords := map[flow.Address]string{}
	for name := range stored {
		passwords[name] = ""
	}
	for _, user := range svc.Engine.Config().Console.Users {
		passwords[accountName(user)] = s.sign("account", string(user.PasswordHash.Fingerprint[:]))
	}
	for name, password := range passwords {
		var was account
		if err := store.Decode(stored[name], &was); err != nil {
			return err
		}
		if was.Password == password {
			continue
		}
		is := account{Password: password}
		if stored[name] != nil {
			is.Term = rand.Text()
		}
		if err := st.Put(ctx, name, stateUser, store.Encode(is)); err != nil {
			return err
		}
	}
	return nil
}

func accountName(user config.User) flow.Address { return flow.Address(strings.ToLower(user.Username)) }

func (s sessions) userLogin(ctx context.Context, user config.User) (login, error) {
	var a account
	stored, err := s.engine.Store().Get(ctx, accountName(user), stateUser)
	if err == nil {
		err = store.Decode(stored, &a)
	}
	return login{User: user.Username, Proof: s.sign("password", string(user.PasswordHash.Fingerprint[:])+a.Term)}, err
}
