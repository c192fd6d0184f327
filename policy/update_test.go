package policy

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// By reflection, so that a field added to TaskUpdate and not to Merge is noticed.
func TestMergeChangesOnlyWhatIsSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, next := rapid.Make[TaskUpdate]().Draw(t, "old"), rapid.Make[TaskUpdate]().Draw(t, "next")
		for field, got := range reflect.ValueOf(old.Merge(next)).Fields() {
			want := reflect.ValueOf(next).FieldByIndex(field.Index)
			if want.IsNil() {
				want = reflect.ValueOf(old).FieldByIndex(field.Index)
			}
			if !reflect.DeepEqual(got.Interface(), want.Interface()) {
				t.Fatalf("%s is %v, want %v", field.Name, got.Elem(), want.Elem())
			}
		}
	})
}
